import { openLibraryUser } from './failover/library-user.ts';
import { tellFailoverStories } from './failover/stories.ts';

tellFailoverStories(openLibraryUser);
